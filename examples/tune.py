"""Tuning PPO on Pendulum with Optuna. Needs `pip install optuna`."""

import optuna

from fastrl.agents import PPOSettings
from fastrl.experiments import train_seeds

ENV = "Pendulum-v1"


def main(trials=20, steps=30_000, seeds=4):
    def score(params, first_seed):
        settings = PPOSettings(steps=steps, evaluations=0, seed=first_seed, **params)
        return train_seeds(ENV, settings, seeds)

    def objective(trial):
        trial.suggest_float("learning_rate", 1e-4, 1e-2, log=True)
        trial.suggest_float("gamma", 0.8, 0.999)
        trial.suggest_float("lam", 0.8, 1.0)
        trial.suggest_int("epochs", 2, 20)
        runs = score(trial.params, first_seed=0)
        return float("nan") if runs.failures else runs.iqm  # Optuna takes NaN for a failed trial

    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=0))
    study.optimize(objective, n_trials=trials)

    # The best of many trials was also lucky, so report its return on seeds that the search never saw.
    fresh = score(study.best_params, first_seed=seeds)
    print(f"{study.best_params}: {study.best_value:.0f} in the search, and {fresh.iqm:.0f} on new seeds")
    return study


if __name__ == "__main__":
    main()
