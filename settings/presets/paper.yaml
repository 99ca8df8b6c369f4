# The scale of the NAS-FCOS search. One trial fills a GPU.
cache: {size: 384, val_images: 1715}
proxy: {steps: 300, batch: 200, lr: 8.0e-4, fpn_width: 64, head_width: 128}
search: {trials: 3400, round: 16, gpu_trials: 1}
train: {max_size: 800, fpn_width: 256, head_width: 256, batch: 16}
head: {reach: 1, centerness: class}
