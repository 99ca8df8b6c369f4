# A laptop: a trial takes seconds.
cache: {size: 256, val_images: 64}
proxy: {steps: 60, batch: 8, lr: 1.0e-3, fpn_width: 64, head_width: 64}
search: {trials: 60, round: 4, gpu_trials: 4}
train: {max_size: 384, fpn_width: 64, head_width: 64, batch: 4}
head: {reach: 2, centerness: box}
