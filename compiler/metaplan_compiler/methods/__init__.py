"""Each method turns a problem and an ε into a policy, independently of the domain and the kind of master."""

METHOD_NAMES = ("auto", "exact", "dtmp", "lookahead", "fallback")
