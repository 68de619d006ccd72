cimport cython

from ..beliefs.offers cimport OfferModel
from ..state.episode_state cimport EpisodeState
from ..state.subproblem_table cimport SubproblemTable


@cython.locals(table=SubproblemTable)
cpdef object create_offer(
    object master, OfferModel model, EpisodeState state, object name, object cost, object ends, object uses,
    object plans, object requires, object host_probability, object effort, object features, object probe,
    object lower_bound, object resumable, object time,
)
cdef object _validate_names(object names, object keyword)
cdef object _resolve_label(object value, object master, EpisodeState state, dict new_spellings)
@cython.locals(amounts=dict)
cdef dict _validate_uses(object uses, object master, EpisodeState state, dict new_spellings)
cdef tuple _validate_ends(object ends, object master, EpisodeState state, dict new_spellings)
cdef dict _validate_features(object features, object name, OfferModel model, bint is_recorded)
cdef void _validate_keyword(object master, object keyword, object value)
