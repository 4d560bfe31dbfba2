"""Stable-Baselines3: PPO on CartPole, with a Monitor and the stdout, CSV, TensorBoard and JSON loggers."""

import argparse
from collections import defaultdict
from pathlib import Path

import gymnasium as gym
import numpy as np
import truth
from stable_baselines3 import PPO
from stable_baselines3.common.logger import KVWriter, configure
from stable_baselines3.common.monitor import Monitor


class Upright(gym.Wrapper):
    """Takes the pole's tilt off the reward, so that an episode's reward differs from its length."""

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, object]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, reward - abs(float(observation[2])), terminated, truncated, info


class History(KVWriter):
    """Keeps each value that the logger hands to its writers."""

    def __init__(self) -> None:
        self.values: dict[str, list[float]] = defaultdict(list)

    def write(self, key_values: dict[str, float], key_excluded: object, step: int = 0) -> None:
        for label, value in key_values.items():
            self.values[label].append(value)

    def close(self) -> None:
        pass


def main(seed: int, out: Path) -> None:
    env = Monitor(Upright(gym.make("CartPole-v1")), str(out))
    model = PPO("MlpPolicy", env, n_steps=256, n_epochs=4, seed=seed, verbose=1, device="cpu")
    logger, history = configure(str(out), ["stdout", "csv", "tensorboard", "json"]), History()
    logger.output_formats.append(history)
    model.set_logger(logger)
    model.learn(total_timesteps=1536)
    env.close()

    # The monitor reads the clock once for its file and again for its API, so times are left out.
    episodes = {"r": env.get_episode_rewards(), "l": env.get_episode_lengths()}
    truth.record("rollout/ep_rew_mean", history.values | episodes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    main(args.seed, args.out)
