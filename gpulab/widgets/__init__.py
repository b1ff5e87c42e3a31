"""Live views, built from the widgets that ipywidgets 7.7 and 8 both have. Only this package imports ipywidgets."""
