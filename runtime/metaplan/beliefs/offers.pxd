cimport cython


cpdef object build_model_inputs(object features, object probability, object names)


@cython.final
cdef class OfferModel:
    cdef readonly object features, columns, feature_index
    cdef readonly tuple host_features
    cdef readonly bint requires_uses
    cdef readonly dict networks
    cdef readonly OfferModel without_host_probability
    cdef readonly double min_effort
    cdef tuple _inputs
    cdef double _odds_intercept, _effort_intercept

    @cython.locals(model=OfferModel)
    cpdef tuple predict_offer(self, double cost, object features, object prior)

    @cython.locals(minimum=double, mean=double, maximum=double, odds_weight=double, effort_weight=double, value=double)
    cpdef tuple predict_inputs(self, double cost, object features)
