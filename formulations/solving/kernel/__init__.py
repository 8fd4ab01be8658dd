"""The hinge loss with a kernel, solved without the n × n matrix."""
