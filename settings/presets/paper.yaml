# The scale, space and reward of the NAS-FCOS search. One trial fills a GPU.
cache: {size: 384, val_images: 1715}
proxy:
  {steps: 300, batch: 200, fpn_width: 64, head_width: 128,
   optimizer: adam, lr: 8.0e-4, warmup: 0, averaging: 0.9, loss_weights: [1, 1, 1]}
search:
  {trials: 3400, round: 16, gpu_trials: 1, max_slowdown: null,
   finalists: 4, final_seeds: 3, final_length: 4, final_rates: [0.5, 1, 2]}
train: {max_size: 800, fpn_width: 256, head_width: 256, batch: 16}
head: {reach: 1, centerness: class}
