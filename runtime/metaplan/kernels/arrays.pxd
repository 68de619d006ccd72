# No declarations: the module is compiled only so that `COMPILED` can detect the build.
