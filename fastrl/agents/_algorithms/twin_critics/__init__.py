"""What SAC and TD3 share: two critics of an observation and an action, with their target networks."""
