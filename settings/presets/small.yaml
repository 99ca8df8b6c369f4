# One GPU and a few thousand images.
cache: {size: 384, val_images: 256}
proxy: {steps: 300, batch: 16, lr: 8.0e-4, fpn_width: 64, head_width: 128}
search: {trials: 500, round: 8, gpu_trials: 4}
train: {max_size: 640, fpn_width: 128, head_width: 128, batch: 16}
head: {reach: 1, centerness: class}
