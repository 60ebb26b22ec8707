"""Networks in torch. This package and the torch learners are imported only when torch is needed."""
