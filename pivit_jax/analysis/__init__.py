"""Reports, figures and studies of trained models. `figures` has the functions that notebooks call."""
