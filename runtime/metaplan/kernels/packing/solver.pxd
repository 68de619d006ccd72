cimport cython

from ..graph.heap cimport Heap
from ..inference.costs cimport Costs
from ..step_counter cimport StepCounter
from .branch_and_bound cimport BranchAndBound, Incumbent
from .simplex cimport DualSimplex

cdef double INF, MAX_SCALED_CAPACITY, PRICING_TOLERANCE
cdef Py_ssize_t MIN_CORE_SIZE, CORE_COLUMNS_PER_ROW, CORE_GROWTH, MAX_PRICING_ROUNDS, PRICING_INTERVAL
cdef Py_ssize_t COLUMN_STEPS, ENTRY_STEPS, RELAXATION_STEPS

cdef class Component


@cython.final
cdef class Row:
    cdef double minimum, capacity, scale, demand, entry_gcd, dual, discount
    cdef Py_ssize_t position
    cdef Component component
    cdef Row cover
    cdef list pending

    cdef double compute_maximum(self) except? -1


@cython.final
cdef class Column:
    cdef Py_ssize_t index, position
    cdef list rows, entries
    cdef double cost, offset, reduced_cost
    cdef bint has_required_row, is_selected
    cdef Component component

    cdef inline double apply_offset(self, double cost) noexcept
    @cython.locals(row=Row, entry=double)
    cdef double compute_reduced_cost(self) except? -1


@cython.final
cdef class Component:
    cdef list rows, columns, core, relaxed_columns, plan
    cdef DualSimplex relaxation
    cdef double gap, dual_gap, dual_bound, excluded_bound
    cdef long long pricing_credit
    cdef bint is_changed, is_infeasible, is_final

    @cython.locals(incumbent=Incumbent, size=Py_ssize_t, bound=double, is_complete=bint, is_improvable=bint)
    cdef list find_plan(self, Costs costs, StepCounter counter, bint is_final)
    cdef bint _should_search(self, Incumbent incumbent, double bound, StepCounter counter) except -1
    @cython.locals(column=Column, row=Row, columns=list)
    cdef double _solve_root(self, Costs costs, Incumbent incumbent, StepCounter counter) except? -1
    @cython.locals(column=Column, row=Row, heap=Heap, bound=double, min_excluded=double, steps=Py_ssize_t)
    cdef int _select_core(self, list columns, Py_ssize_t size, StepCounter counter) except -1
    @cython.locals(column=Column, columns=list)
    cdef double _search_core(self, Costs costs, Incumbent incumbent, StepCounter counter) except? -1
    @cython.locals(column=Column, heap=Heap, used=list, by_index=dict)
    cdef int _sort_columns(self, list candidates, list columns, Costs costs, Incumbent incumbent) except -1

    @cython.locals(
        column=Column, row=Row, relaxation=DualSimplex, positions=int[::1], offsets=int[::1], row_indices=int[::1],
        cost=double[::1], entries=double[::1], entry_count=Py_ssize_t,
    )
    cdef DualSimplex _build_relaxation(
        self, list candidates, list columns, Costs costs, Incumbent incumbent, bint has_count_row, StepCounter counter
    )


@cython.final
cdef class PackingSolver:
    cdef object uses, amounts, capacities, penalties
    cdef dict rows, columns, unproven
    cdef set selected
    cdef list changed
    cdef Row required_row

    @cython.locals(row=Row, cover=Row, column=Column, capacity=double, penalty=double)
    cdef Row _create_row(self, object item, bint is_required)
    @cython.locals(row=Row, column=Column, entry=double)
    cdef Column _create_column(self, Py_ssize_t index)
    @cython.locals(column=Column)
    cpdef void set_cost(self, Py_ssize_t index, double cost)
    @cython.locals(index=Py_ssize_t)
    cpdef void update_costs(self, Costs costs, object indices)
    cdef void _change_cost(self, Column column, double cost)
    cdef int _mark_changed(self, Component component) except -1
    @cython.locals(row=Row, entry=double, entry_gcd=double, component=Component)
    cdef int _attach_column(self, Column column) except -1
    @cython.locals(column=Column)
    cdef Component _constrain_row(self, Row row, Component component)
    @cython.locals(row=Row, column=Column)
    cdef Component _merge_components(self, Component first, Component second)
    @cython.locals(component=Component)
    cpdef object find_plan(self, Costs costs, StepCounter counter, bint is_final)
    @cython.locals(column=Column, plan=list)
    cdef void _solve_component(self, Component component, Costs costs, StepCounter counter, bint is_final)
