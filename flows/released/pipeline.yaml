# The only definition of the DAG. `dvc repro` and `scenewright run` both read it.
#
# A stage runs the module of its name under stages/, and depends on that module's fingerprint in
# data/versions. `meta` is for the scheduler: the share of the machine's cores (default 0.5), the
# memory in GB (default 1), and whether it wants a GPU. Earlier stages are scheduled first.
#
# A source is a folder under data/drawn. Each joins one chain at a different link:
#
#   prompts.parquet -> boxes.parquet -> masks.parquet -> pictures -> captions.parquet
#   prompts, predicted  true_boxes,      true_masks       real
#                       corrected

stages:
  versions:
    cmd: scenewright stage versions
    always_changed: true
    outs:
      - data/versions:
          persist: true

  # Learn

  dataset:
    cmd: scenewright stage dataset
    deps: [data/versions/dataset.json, data/versions/source_data.json]
    params: [dataset]
    outs: [data/dataset]

  encode_text:
    cmd: scenewright stage encode_text
    deps: [data/versions/encode_text.json, data/dataset]
    params: [text]
    outs: [data/text]
    meta: {gpu: true, cores: 1}

  encode_images:
    foreach: ${branches.captions}
    do:
      cmd: scenewright stage encode_images@${item}
      deps: [data/versions/encode_images.json, data/dataset]
      params: [regions]
      outs: [data/regions]
      meta: {gpu: true}

  read_extra_layouts:
    cmd: scenewright stage read_extra_layouts
    deps: [data/versions/read_extra_layouts.json, data/versions/extra_data.json, data/dataset]
    params: [text.model, extra_layouts]
    outs: [data/extra_layouts]
    meta: {gpu: true}

  train_boxes:
    cmd: scenewright stage train_boxes
    deps: [data/versions/train_boxes.json, data/dataset, data/text, data/extra_layouts]
    params: [seed, text.model, boxes]
    outs: [data/models/boxes]
    plots:
      - data/losses/boxes.csv: {x: step, y: validation}
    meta: {gpu: true}

  train_captioner:
    foreach: ${branches.captions}
    do:
      cmd: scenewright stage train_captioner@${item}
      deps: [data/versions/train_captioner.json, data/dataset, data/regions]
      params: [seed, regions, captioner]
      outs: [data/models/captioner]
      plots:
        - data/losses/captioner.csv: {x: step, y: validation}
      meta: {gpu: true}

  train_masks:
    foreach: ${branches.layout}
    do:
      cmd: scenewright stage train_masks@${item}
      deps: [data/versions/train_masks.json, data/dataset]
      params: [seed, masks]
      outs: [data/models/masks]
      plots:
        - data/losses/masks.csv: {x: step, y: perceptual}
      meta: {gpu: true}

  train_layout:
    foreach: ${branches.layout}
    do:
      cmd: scenewright stage train_layout@${item}
      deps: [data/versions/train_layout.json, data/dataset, data/text]
      params: [seed, text.model, layout]
      outs: [data/models/layout]
      plots:
        - data/losses/layout.csv: {x: step, y: perceptual}
      meta: {gpu: true, cores: 1, memory: 2}

  # Draw

  select_samples:
    cmd: scenewright stage select_samples
    deps: [data/versions/select_samples.json, data/dataset]
    params: [validation]
    outs:
      - data/drawn/predicted/prompts.parquet
      - data/drawn/true_boxes/boxes.parquet
      - data/drawn/true_masks/masks.parquet
      - data/drawn/real/pictures

  read_prompts:
    cmd: scenewright stage read_prompts
    deps: [data/versions/read_prompts.json, data/prompts]
    params: [dataset.size]
    outs: [data/drawn/prompts/prompts.parquet]

  read_corrections:
    cmd: scenewright stage read_corrections
    deps:
      - data/versions/read_corrections.json
      - data/corrections
      - data/dataset
      - data/drawn/prompts/prompts.parquet
    outs: [data/drawn/corrected/boxes.parquet, data/drawn/corrected/standing.json]

  generate_boxes:
    foreach: [prompts, predicted]
    do:
      cmd: scenewright stage generate_boxes@${item}
      deps:
        - data/versions/generate_boxes.json
        - data/models/boxes
        - data/drawn/${item}/prompts.parquet
      params: [seed, sampling]
      outs:
        - data/drawn/${item}/boxes.parquet
      meta: {gpu: true}

  generate_masks:
    matrix:
      branch: ${branches.layout}
      source: [prompts, corrected, predicted, true_boxes]
    cmd: scenewright stage generate_masks@${key}
    deps:
      - data/versions/generate_masks.json
      - data/models/masks
      - data/drawn/${item.source}/boxes.parquet
    params: [seed]
    outs:
      - data/drawn/${item.source}/masks.parquet
    meta: {gpu: true}

  synthesize:
    matrix:
      branch: ${branches.layout}
      source: [prompts, corrected, predicted, true_boxes, true_masks]
    cmd: scenewright stage synthesize@${key}
    deps:
      - data/versions/synthesize.json
      - data/models/layout
      - data/drawn/${item.source}/masks.parquet
    params: [seed]
    outs:
      - data/drawn/${item.source}/pictures
    meta: {gpu: true}

  describe:
    matrix:
      captioner: ${branches.captions}
      branch: ${branches.layout}
      source: [prompts, corrected, predicted, true_boxes, true_masks]
    cmd: scenewright stage describe@${key}
    deps:
      - data/versions/describe.json
      - data/models/captioner
      - data/regions
      - data/drawn/${item.source}/pictures
    params: [describing]
    outs:
      - data/drawn/${item.source}/captions.parquet
    meta: {gpu: true}

  describe_photos:
    foreach: ${branches.captions}
    do:
      cmd: scenewright stage describe_photos@${item}
      deps:
        - data/versions/describe.json
        - data/models/captioner
        - data/regions
        - data/drawn/real/pictures
      params: [describing]
      outs: [data/drawn/real/captions.parquet]
      meta: {gpu: true, module: describe}

  # Score

  evaluate_boxes:
    cmd: scenewright stage evaluate_boxes
    deps:
      - data/versions/evaluate_boxes.json
      - data/dataset
      - data/text
      - data/models/boxes
      - data/drawn/true_boxes/boxes.parquet
    params: [seed, sampling]
    outs: [data/scores/boxes.json]
    meta: {gpu: true}

  evaluate_masks:
    foreach: ${branches.layout}
    do:
      cmd: scenewright stage evaluate_masks@${item}
      deps: [data/versions/evaluate_masks.json, data/dataset, data/models/masks]
      params: [seed, validation]
      outs: [data/scores/masks.json]
      meta: {gpu: true}

  evaluate_photos:
    foreach: ${branches.layout}
    do:
      cmd: scenewright stage evaluate_photos@${item}
      deps: [data/versions/evaluate_photos.json, data/dataset, data/drawn/real/pictures]
      params: [judge]
      outs: [data/judged, data/scores/photos.json]
      meta: {gpu: true}

  evaluate_pictures:
    foreach: ${branches.layout}
    do:
      cmd: scenewright stage evaluate_pictures@${item}
      deps:
        - data/versions/evaluate_pictures.json
        - data/judged
        - data/drawn/predicted/pictures
        - data/drawn/true_boxes/pictures
        - data/drawn/true_masks/pictures
      params: [judge]
      outs: [data/scores/pictures.json]
      meta: {gpu: true, cores: 1, memory: 2}

  evaluate_captions:
    foreach: ${branches.captions}
    do:
      cmd: scenewright stage evaluate_captions@${item}
      deps:
        - data/versions/evaluate_captions.json
        - data/dataset
        - data/drawn/predicted
        - data/drawn/true_boxes
        - data/drawn/true_masks
        - data/drawn/real
      params: [regions.model]
      outs: [data/scores/captions.json]

  evaluate:
    cmd: scenewright stage evaluate
    deps: [data/versions/evaluate.json, data/scores]
    metrics: [data/metrics.json]

  report:
    cmd: scenewright stage report
    deps:
      - data/versions/report.json
      - data/dataset
      - data/losses
      - data/drawn
      - data/metrics.json
    params:
      - params.yaml:
    outs: [data/report.html, data/correction_scores.json]
