# One GPU and a few thousand images.
cache: {size: 384, val_images: 256}
proxy:
  {steps: 300, batch: 16, fpn_width: 64, head_width: 128,
   optimizer: muon, lr: 3.0e-3, warmup: 0.05, averaging: 0.98, loss_weights: [1, 2, 2]}
search:
  {trials: 500, round: 8, gpu_trials: 4, max_slowdown: 1,
   finalists: 4, final_seeds: 3, final_length: 4, final_rates: [0.5, 1, 2]}
train: {max_size: 640, fpn_width: 128, head_width: 128, batch: 16}
head: {reach: 1, centerness: class}
