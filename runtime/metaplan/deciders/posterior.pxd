cimport cython

from ..kernels.inference.costs cimport HeuristicCosts
from ..kernels.inference.posterior cimport PosteriorUpdater
from ..kernels.inference.risk cimport PriorArrays, RiskParameters
from ..state.episode_state cimport EpisodeState


@cython.final
cdef class Posterior:
    cdef public long long uncounted_steps
    cdef object _policy, _beliefs, _offer_beliefs, _branching, _scheduler, _expiry_model
    cdef EpisodeState _state
    cdef readonly object config
    cdef dict _slices
    cdef list _outcome_beliefs
    cdef RiskParameters _parameters
    cdef readonly PosteriorUpdater updater
    cdef readonly bint is_proving_infeasibility
    cdef readonly Py_ssize_t withdrawal_count, infeasible_count
    cdef Py_ssize_t _updates_version, _update_count, _offer_count, _breakpoint_count
    cdef set _ignored_columns
    cdef dict _costs_cache, _joint_risks

    cdef void _start_query(self)
    @cython.locals(state=EpisodeState, costs=HeuristicCosts)
    cpdef void apply_updates(self)
    @cython.locals(updater=PosteriorUpdater, arrays=PriorArrays)
    cdef void _observe_outcome(self, object index, double cost)
    cpdef object get_joint_risk(self, object price)
    cdef void _apply_expiry_model(self, HeuristicCosts costs, object start, object stop)
    cdef void _apply_slices(self, HeuristicCosts costs, dict slices)
    cdef void _set_offers(self, HeuristicCosts costs, list offers)
    @cython.locals(state=EpisodeState)
    cdef void _apply_outcome(self, HeuristicCosts costs, object index)
    cpdef dict compute_plan_weights(self, object plan)
    cpdef HeuristicCosts update_costs(self, object price, object risk_weight, object risk_exponent)
    @cython.locals(costs=HeuristicCosts)
    cdef HeuristicCosts _get_cached_costs(self, object price, object risk_weight, object risk_exponent)
