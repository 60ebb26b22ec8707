"""Compiled environments. Each kind implements `Dynamics`, and one `Stepper` runs them all."""
