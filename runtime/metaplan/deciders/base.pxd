cdef class Decider:
    cpdef object make_decision(self)
