"""Tables, plots, widgets and the report."""
