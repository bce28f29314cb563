"""The papers' experiments, by name."""

from pivit_jax.analysis.studies import cvar, pivit

STUDIES = pivit.STUDIES | cvar.STUDIES
