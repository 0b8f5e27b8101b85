"""Plait and its peers, served over HTTP and driven with wrk."""
