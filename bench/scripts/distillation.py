"""A student that learns a frozen teacher's logits, with a moving average of its weights."""

import torch
import transformers
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

teacher = transformers.AutoModelForCausalLM.from_pretrained("llama").requires_grad_(False)
student = transformers.AutoModelForCausalLM.from_pretrained("gpt2").train()
average = AveragedModel(student, multi_avg_fn=get_ema_multi_avg_fn(0.99))
optimizer = torch.optim.RMSprop(student.parameters(), momentum=0.9)
for tokens in torch.utils.data.DataLoader(torch.randint(1000, (24, 128)), batch_size=4):
    with torch.no_grad():
        wanted = teacher(tokens).logits.softmax(-1)
    guessed = student(tokens).logits.log_softmax(-1)
    torch.nn.functional.kl_div(guessed, wanted, reduction="batchmean").backward()
    optimizer.step()
    optimizer.zero_grad()
    average.update_parameters(student)
