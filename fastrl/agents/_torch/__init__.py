"""The torch learners. No other part of the trainers imports torch."""
