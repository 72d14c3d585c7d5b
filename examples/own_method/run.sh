#!/usr/bin/env bash
# Your own network beside BART, ViGU, SARA-GAN and the cascade at 4x and 8x, in a table and a figure for a paper.
# Needs bart and pdflatex, and writes into the current folder:  bash examples/own_method/run.sh
#
# It runs on the embedded three-person sample, and every network that it trains is tiny and takes a few steps.
# So it shows the way, and its scores say nothing about the methods. For real ones, add --data_dir to each command,
# and drop --size, --max_steps, --max_slices, and the settings in SHORT in train_baselines.py.
set -euo pipefail
here=$(dirname "$0")
data=(--size 128 --acs 12)
test=("${data[@]}" --max_slices 4 --acceleration 4 --acceleration 8)

# 1. Train your network, and the papers' models, once for each mask.
for r in 4 8; do
    python -m recon_tf.train --plugin "$here/my_network.py" --model my_unet "${data[@]}" --acceleration $r \
        --max_steps 12 --run_dir runs/my_unet_${r}x
done
python "$here/train_baselines.py"

# 2. Hand the undersampled test scans to any other program.
python -m recon_tf.evaluate "${test[@]}" --save_inputs inputs
python "$here/run_bart.py" inputs bart

# 3. Score them all. Runs that share a label share a row, and each is scored on its own mask.
python -m recon_tf.evaluate "${test[@]}" --output_dir report --plugin "$here/my_network.py" \
    --model Zero-filled=zero_filled \
    --reconstructions "BART ℓ₁-wavelet=bart" \
    --model "SARA-GAN (tiny)=runs/sara_gan_4x" --model "SARA-GAN (tiny)=runs/sara_gan_8x" \
    --model "ViGU (tiny)=runs/vigu4_4x" --model "ViGU (tiny)=runs/vigu4_8x" \
    --model Cascade=cascade_magnitude \
    --model "My U-Net=runs/my_unet_4x" --model "My U-Net=runs/my_unet_8x"

# 4. Put the table and the figure in the paper.
pdflatex -interaction=batchmode -halt-on-error "$here/paper.tex"
