"""The endpoints under /api/v1, with one module for each resource.

A route function's name is its OpenAPI operation ID, and its docstring is the description.
"""
