# Shows the whole search in a few minutes on two cores. Its trials are too short to rank designs well.
cache: {size: 192, val_images: 32}
proxy:
  {steps: 30, batch: 8, fpn_width: 64, head_width: 64,
   optimizer: muon, lr: 3.0e-3, warmup: 0.05, averaging: 0.98, loss_weights: [1, 2, 2]}
search:
  {trials: 10, round: 2, gpu_trials: 4, max_slowdown: 1,
   finalists: 1, final_seeds: 2, final_length: 2, final_rates: [1]}
train: {max_size: 256, fpn_width: 64, head_width: 64, batch: 4}
head: {reach: 2, centerness: box}
