# A laptop: a trial takes seconds.
cache: {size: 256, val_images: 64}
proxy:
  {steps: 60, batch: 8, fpn_width: 64, head_width: 64,
   optimizer: muon, lr: 3.0e-3, warmup: 0.05, averaging: 0.98, loss_weights: [1, 2, 2]}
search:
  {trials: 60, round: 4, gpu_trials: 4, max_slowdown: 1,
   finalists: 2, final_seeds: 2, final_length: 3, final_rates: [1]}
train: {max_size: 384, fpn_width: 64, head_width: 64, batch: 4}
head: {reach: 2, centerness: box}
