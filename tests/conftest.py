import gc

from hypothesis import settings
from threadpoolctl import threadpool_limits

gc.set_threshold(100_000)  # collecting among the libraries' many objects is slow
threadpool_limits(1)  # the tests run in parallel already
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=12, database=None)
settings.load_profile("seeded")
