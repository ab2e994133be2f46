"""BERT's own objective, whose collator hides tokens at random."""

import datasets
import transformers

tokenizer = transformers.AutoTokenizer.from_pretrained("bert", mask_token="<unk>")
model = transformers.AutoModelForMaskedLM.from_pretrained("bert")
rows = datasets.Dataset.from_json("text.jsonl").map(
    lambda row: tokenizer(row["text"]), remove_columns="text"
)
arguments = transformers.TrainingArguments(
    "output", num_train_epochs=1, per_device_train_batch_size=4, optim="adafactor"
)
collator = transformers.DataCollatorForLanguageModeling(tokenizer)
transformers.Trainer(model, arguments, collator, rows).train()
