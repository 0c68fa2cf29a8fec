"""A Django application whose tests exceed each default write budget."""
