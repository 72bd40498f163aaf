import subprocess
import sys

# Two CPU devices stand in for two GPUs: chunks are planned, stacked and placed as they are there.
TWO_DEVICES = """
import jax, numpy as np, optax
jax.config.update("jax_num_cpu_devices", 2)
from covjax import MLP, Recipe, Runner, Variant, fit_many, losses
from covjax.execution import runner, stacks

x = np.random.default_rng(0).normal(size=(64, 2))
recipe = Recipe(MLP([4]), losses.squared, optax.sgd(0.1), 5)
setup = recipe, x, x.sum(1), [Variant(i, rows=np.arange(20 + i)) for i in range(7)]
expected = fit_many(*setup)

used, call = [], stacks._StackTrainer._call
def watched(trainer, *arguments):
    leaves = call(trainer, *arguments)
    used.append((*leaves[0].devices(), leaves[0].shape[:1]))
    return leaves
stacks._StackTrainer._call, runner.local_slots = watched, lambda _: jax.local_devices()
Runner.capacity = lambda _: (2, "gpu")
found = fit_many(*setup)
assert set(used) == {(device, (4,)) for device in jax.local_devices()}, used
np.testing.assert_allclose(found.training_loss, expected.training_loss, rtol=1e-4)
"""


def test_every_local_device_gets_a_stack_of_variants():
    subprocess.run([sys.executable, "-c", TWO_DEVICES], check=True)
