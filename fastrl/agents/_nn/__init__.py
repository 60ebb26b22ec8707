"""Networks as data, the code that runs them, and the policies that they become."""
