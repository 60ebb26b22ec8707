"""The native learner: a float32 perceptron, the losses of DQN, PPO and A2C on it, and Adam."""
