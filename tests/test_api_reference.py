from api_reference import OUTPUT, generate_reference

import metaplan
import metaplan_compiler


def test_committed_reference_is_current():
    assert OUTPUT.read_text("utf-8") == generate_reference(), "run `make docs`"


def test_reference_has_every_exported_name():
    text = OUTPUT.read_text("utf-8")
    assert [name for name in metaplan.__all__ + metaplan_compiler.__all__ if f"### `{name}`\n" not in text] == []
