from metaplan.kernels.inference.costs import PrerequisiteArrays


def test_extensions_grow_in_place_and_leave_shared_arrays_unchanged():
    shared = PrerequisiteArrays(0, 0).with_rows(0, [(), (0,)], {})
    versions = [shared]
    for row in range(2, 1000):
        versions.append(versions[-1].with_rows(row, [(0, row - 1)], {}))
    assert (shared.size, versions[-1].size) == (2, 1000)
    assert len(set(map(id, versions))) < 20
