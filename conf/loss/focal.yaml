_target_: cnnlab.models.losses.FocalLoss
gamma: 2.0
