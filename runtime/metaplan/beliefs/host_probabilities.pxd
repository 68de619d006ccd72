cpdef double compute_log_odds(double probability) except? -1
