"""Training, validation and use of models that classify conditions from tracks."""
