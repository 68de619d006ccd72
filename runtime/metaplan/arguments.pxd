# It has no types to declare. It is compiled since every offer and outcome goes through it.
