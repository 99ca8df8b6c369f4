# Shows the whole search in a few minutes on two cores. Its trials are too short to rank designs well.
cache: {size: 192, val_images: 32}
proxy: {steps: 30, batch: 8, lr: 2.0e-3, fpn_width: 64, head_width: 64}
search: {trials: 10, round: 2, gpu_trials: 4}
train: {max_size: 256, fpn_width: 64, head_width: 64, batch: 4}
head: {reach: 2, centerness: box}
