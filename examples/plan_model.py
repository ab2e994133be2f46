"""Plans models that trainfit has never heard of, with no weights and no GPU."""

from models import MODELS

import trainfit

for name, (build, inputs, batch) in MODELS.items():
    plan = trainfit.plan_model(build, inputs, gpu="rtx4090", batch=batch)
    print(f"--- {name}\n{plan}\n")
