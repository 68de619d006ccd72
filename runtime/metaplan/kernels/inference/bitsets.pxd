cimport cython

cdef extern from *:
    """
    /* Baseline x86-64 lacks POPCNT, so it is selected at run time. Unlike ifunc, this needs no loader support.
       `volatile` stops the compiler from hoisting the instruction above the test. */
    static inline long long metaplan_popcount(unsigned long long word) {
    #if defined(__x86_64__) && !defined(__POPCNT__)
        if (__builtin_expect(__builtin_cpu_supports("popcnt") != 0, 1)) {
            __asm__ volatile("popcnt %0, %0" : "+r"(word) : : "cc");
            return (long long)word;
        }
    #endif
        return __builtin_popcountll(word);
    }
    """
    long long popcount "metaplan_popcount"(unsigned long long word) noexcept nogil

cdef Py_ssize_t WORD_BITS


@cython.final
cdef class BitMatrix:
    cdef readonly Py_ssize_t row_count
    cdef Py_ssize_t words_per_row
    cdef unsigned long long[::1] words

    cdef inline Py_ssize_t _get_row_offset(self, Py_ssize_t row, Py_ssize_t size) except -1
    cdef bint has_bit(self, Py_ssize_t row, Py_ssize_t world) except -1
    cdef int count_common(self, Py_ssize_t row, BitMatrix other, Py_ssize_t other_row) except -1

    @cython.locals(intersection=cython.ulonglong)
    cdef int intersect_rows(
        self, Py_ssize_t row, BitMatrix first, Py_ssize_t first_row, BitMatrix second, Py_ssize_t second_row
    ) except -1
    cdef int subtract_row(self, Py_ssize_t row, BitMatrix other, Py_ssize_t other_row) except -1
    cdef int union_row(self, Py_ssize_t row, BitMatrix other, Py_ssize_t other_row) except -1
