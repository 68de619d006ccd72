cimport cython

from ..state.events cimport Asked, SolveQueue, Stopped
from ..kernels.inference.costs cimport HeuristicCosts
from ..kernels.step_counter cimport StepCounter
from ..state.episode_state cimport EpisodeState
from ..masters.base cimport MasterSearch, MasterSolution
from .base cimport Decider
from .posterior cimport Posterior


cdef double TIE_BREAK_WEIGHT, EFFORT_TIE_BREAK_WEIGHT

cpdef double compute_urgency(double risk, double effort, double plan_fraction) noexcept

cdef class FallbackDecider(Decider):
    cdef object _policy
    cdef EpisodeState _state
    cdef MasterSearch _search
    cdef Posterior _posterior
    cdef double _discount

    cpdef object make_decision(self)
    @cython.locals(queue=SolveQueue)
    cpdef object make_discounted_decision(self, double discount)
    cpdef Posterior update_posterior(self)
    @cython.locals(posterior=Posterior)
    cpdef HeuristicCosts update_costs(self)

    @cython.locals(queue=SolveQueue, posterior=Posterior, counter=StepCounter, initial_steps=cython.longlong, update_steps=cython.longlong)
    cdef object _replan(self)
    @cython.locals(incumbent=MasterSolution)
    cdef object _get_stop_reason(self, MasterSolution solution, bint is_interrupted)
    @cython.locals(risks=dict, ordered=dict, urgencies=dict, max_risk=object)
    cdef SolveQueue _build_solve_queue(self, MasterSolution solution, HeuristicCosts costs, bint is_interrupted)
    @cython.locals(state=EpisodeState, mean_effort=double, relative_effort=double, urgencies=dict)
    cdef dict _compute_urgencies(self, dict risks, HeuristicCosts costs)
    @cython.locals(posterior=Posterior)
    cdef object _select_cut_candidate(self, dict risks)
