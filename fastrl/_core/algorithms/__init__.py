"""A module for each algorithm's action selection and loss, on what `learner` has for all of them."""
