"""The numerical machinery. Its methods only propose; the certificate decides."""
