_target_: torch.nn.CrossEntropyLoss
