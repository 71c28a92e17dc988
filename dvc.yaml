# The only definition of the DAG. `dvc repro` and `scenewright run` both read it.
#
# A stage runs the module of its name under stages/, and depends on that module's fingerprint in
# data/versions. `meta` is for the scheduler: the fraction of the machine's cores (default 0.5), the
# memory in GB (default 1), and whether it requests a GPU. Stages that declare their
# `gpu_memory` in GiB share one. Earlier stages are scheduled first.
#
# A source is a directory under data/drawn. Each enters the same sequence at a different step:
#
#   prompts.parquet -> boxes.parquet -> masks.parquet -> pictures -> captions.parquet
#   prompts, predicted  true_boxes,      true_masks       real
#                       corrected
#
# `mirror` and `cook` need no layout, and write to a directory of their name inside the source's.

stages:
  versions:
    cmd: scenewright stage versions
    always_changed: true
    outs:
      - data/versions:
          persist: true
    meta: {workspace_format: 3}  # A workspace of an earlier format is upgraded.

  # Training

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
    foreach: ${branches.boxes}
    do:
      cmd: scenewright stage read_extra_layouts@${item}
      deps: [data/versions/read_extra_layouts.json, data/versions/extra_data.json, data/dataset]
      params: [text.model, extra_layouts]
      outs: [data/extra_layouts]
      meta: {gpu: true}

  train_boxes:
    foreach: ${branches.boxes}
    do:
      cmd: scenewright stage train_boxes@${item}
      deps:
        - data/versions/train_boxes.json
        - data/versions/corrections.json
        - data/dataset
        - data/text
        - data/extra_layouts
      params: [seed, text.model, boxes, corrections, synonyms]
      outs: [data/models/boxes]
      plots:
        - data/losses/boxes.csv: {x: step, y: validation}
      meta: {gpu: true, gpu_memory: 4}

  train_captioner:
    foreach: ${branches.captions}
    do:
      cmd: scenewright stage train_captioner@${item}
      deps: [data/versions/train_captioner.json, data/dataset, data/regions]
      params: [seed, regions, captioner]
      outs: [data/models/captioner]
      plots:
        - data/losses/captioner.csv: {x: step, y: validation}
      meta: {gpu: true, gpu_memory: 8}

  train_masks:
    foreach: ${branches.layout}
    do:
      cmd: scenewright stage train_masks@${item}
      deps: [data/versions/train_masks.json, data/versions/corrections.json, data/dataset]
      params: [seed, masks, corrections]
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

  # The captioner that trains MirrorGAN++ is never the one that scores it.
  encode_teacher:
    foreach: ${branches.mirror}
    do:
      cmd: scenewright stage encode_teacher@${item}
      deps: [data/versions/encode_teacher.json, data/dataset]
      params: [teacher.regions]
      outs: [data/teacher/regions]
      meta: {gpu: true, module: encode_images}

  train_teacher:
    foreach: ${branches.mirror}
    do:
      cmd: scenewright stage train_teacher@${item}
      deps: [data/versions/train_teacher.json, data/dataset, data/teacher/regions]
      params: [seed, teacher.regions, teacher.captioner]
      outs: [data/models/teacher]
      plots:
        - data/losses/teacher.csv: {x: step, y: words}
      meta: {gpu: true, gpu_memory: 8}

  train_matcher:
    foreach: ${branches.mirror}
    do:
      cmd: scenewright stage train_matcher@${item}
      deps: [data/versions/train_matcher.json, data/dataset, data/text, data/teacher/regions]
      params: [seed, text.model, teacher.regions, matcher]
      outs: [data/models/matcher]
      plots:
        - data/losses/matcher.csv: {x: step, y: sentence}
      meta: {gpu: true, gpu_memory: 8}

  train_mirror:
    foreach: ${branches.mirror}
    do:
      cmd: scenewright stage train_mirror@${item}
      deps:
        - data/versions/train_mirror.json
        - data/dataset
        - data/text
        - data/models/teacher
        - data/models/matcher
      params: [seed, text.model, mirror]
      outs: [data/models/mirror]
      plots:
        - data/losses/mirror.csv: {x: step, y: critic_3}
      meta: {gpu: true, cores: 1, memory: 2}

  encode_recipes:
    foreach: ${branches.cook}
    do:
      cmd: scenewright stage encode_recipes@${item}
      deps: [data/versions/encode_recipes.json, data/dataset]
      params: [text.model]
      outs: [data/dishes/vectors]
      meta: {gpu: true, cores: 1}

  encode_dishes:
    foreach: ${branches.cook}
    do:
      cmd: scenewright stage encode_dishes@${item}
      deps: [data/versions/encode_dishes.json, data/dataset]
      params: [recipe_matcher.regions]
      outs: [data/dishes/regions]
      meta: {gpu: true, module: encode_images}

  train_recipe_matcher:
    foreach: ${branches.cook}
    do:
      cmd: scenewright stage train_recipe_matcher@${item}
      deps:
        - data/versions/train_recipe_matcher.json
        - data/dataset
        - data/dishes/vectors
        - data/dishes/regions
      params: [seed, text.model, recipe_matcher]
      outs: [data/models/recipe_matcher]
      plots:
        - data/losses/recipe_matcher.csv: {x: step, y: recipes}
      meta: {gpu: true, gpu_memory: 8}

  train_cook:
    foreach: ${branches.cook}
    do:
      cmd: scenewright stage train_cook@${item}
      deps:
        - data/versions/train_cook.json
        - data/dataset
        - data/dishes/vectors
        - data/models/recipe_matcher
      params: [seed, cook]
      outs: [data/models/cook]
      plots:
        - data/losses/cook.csv: {x: step, y: critic_3}
      meta: {gpu: true, cores: 1, memory: 2}

  train_editor:
    foreach: ${branches.editor}
    do:
      cmd: scenewright stage train_editor@${item}
      deps: [data/versions/train_editor.json, data/dataset, data/text]
      params: [seed, text.model, editor]
      outs: [data/models/editor]
      plots:
        - data/losses/editor.csv: {x: step, y: critic_words}
      meta: {gpu: true, memory: 2}

  extract_terms:
    foreach: ${branches.styles}
    do:
      cmd: scenewright stage extract_terms@${item}
      deps: [data/versions/extract_terms.json, data/dataset]
      params: [terms.min_count]
      outs: [data/styles/plain]

  read_style:
    matrix:
      branch: ${branches.styles}
      style: ${styles}
    cmd: scenewright stage read_style@${key}
    deps:
      - data/versions/read_style.json
      - data/versions/books-${item.style}.json
    params:
      - styles.${item.style}
    outs:
      - data/styles/${item.style}

  train_terms:
    matrix:
      captioner: ${branches.captions}
      branch: ${branches.styles}
    cmd: scenewright stage train_terms@${key}
    deps: [data/versions/train_terms.json, data/dataset, data/regions, data/styles/plain]
    params: [seed, regions, terms]
    outs: [data/models/terms]
    plots:
      - data/losses/terms.csv: {x: step, y: validation}
    meta: {gpu: true, gpu_memory: 4}

  train_stylist:
    foreach: ${branches.styles}
    do:
      cmd: scenewright stage train_stylist@${item}
      deps: [data/versions/train_stylist.json, data/styles]
      params: [seed, stylist]
      outs: [data/models/stylist]
      plots:
        - data/losses/stylist.csv: {x: step, y: validation}
      meta: {gpu: true, gpu_memory: 4}

  # Generation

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
    foreach: ${branches.boxes}
    do:
      cmd: scenewright stage read_corrections@${item}
      deps:
        - data/versions/read_corrections.json
        - data/corrections
        - data/dataset
        - data/drawn/prompts/prompts.parquet
      outs: [data/drawn/corrected/boxes.parquet, data/drawn/corrected/standing.json]

  generate_boxes:
    matrix:
      branch: ${branches.boxes}
      source: [prompts, predicted]
    cmd: scenewright stage generate_boxes@${key}
    deps:
      - data/versions/generate_boxes.json
      - data/models/boxes
      - data/drawn/${item.source}/prompts.parquet
    params: [seed, sampling]
    outs:
      - data/drawn/${item.source}/boxes.parquet
    meta: {gpu: true, gpu_memory: 4}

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
    meta: {gpu: true, gpu_memory: 4}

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
    meta: {gpu: true, gpu_memory: 8}

  synthesize_variations:
    foreach: ${branches.layout}
    do:
      cmd: scenewright stage synthesize_variations@${item}
      deps:
        - data/versions/synthesize_variations.json
        - data/models/layout
        - data/drawn/true_masks/masks.parquet
      params: [seed]
      outs: [data/drawn/variations]
      meta: {gpu: true}

  synthesize_mirror:
    matrix:
      branch: ${branches.mirror}
      source: [prompts, predicted]
    cmd: scenewright stage synthesize_mirror@${key}
    deps:
      - data/versions/synthesize_mirror.json
      - data/models/mirror
      - data/drawn/${item.source}/prompts.parquet
    params: [seed, drawing]
    outs:
      - data/drawn/${item.source}/mirror/pictures
      - data/drawn/${item.source}/mirror/workings.parquet
    meta: {gpu: true, gpu_memory: 8}

  select_recipes:
    foreach: ${branches.cook}
    do:
      cmd: scenewright stage select_recipes@${item}
      deps: [data/versions/select_recipes.json, data/dataset, data/drawn/predicted/prompts.parquet]
      outs: [data/drawn/predicted/recipes.parquet]

  read_recipes:
    foreach: ${branches.cook}
    do:
      cmd: scenewright stage read_recipes@${item}
      deps: [data/versions/read_recipes.json, data/recipes]
      outs: [data/drawn/prompts/recipes.parquet]

  synthesize_cook:
    matrix:
      branch: ${branches.cook}
      source: [prompts, predicted]
    cmd: scenewright stage synthesize_cook@${key}
    deps:
      - data/versions/synthesize_cook.json
      - data/models/cook
      - data/drawn/${item.source}/recipes.parquet
    params: [seed, drawing]
    outs:
      - data/drawn/${item.source}/cook/pictures
      - data/drawn/${item.source}/cook/workings.parquet
    meta: {gpu: true, gpu_memory: 8}

  synthesize_edits:
    foreach: ${branches.editor}
    do:
      cmd: scenewright stage synthesize_edits@${item}
      deps: [data/versions/synthesize_edits.json, data/dataset, data/models/editor]
      params: [edits]
      outs:
        - data/drawn/edits/pictures
        - data/drawn/edits/trials.parquet
        - data/drawn/edits/workings.parquet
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
    meta: {gpu: true, gpu_memory: 8}

  describe_mirror:
    matrix:
      captioner: ${branches.captions}
      branch: ${branches.mirror}
      source: [prompts, predicted]
    cmd: scenewright stage describe_mirror@${key}
    deps:
      - data/versions/describe.json
      - data/models/captioner
      - data/regions
      - data/drawn/${item.source}/mirror/pictures
    params: [describing]
    outs:
      - data/drawn/${item.source}/mirror/captions.parquet
    meta: {gpu: true, gpu_memory: 8, module: describe}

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
      meta: {gpu: true, gpu_memory: 8, module: describe}

  describe_styles:
    matrix:
      captioner: ${branches.captions}
      branch: ${branches.styles}
    cmd: scenewright stage describe_styles@${key}
    deps:
      - data/versions/describe_styles.json
      - data/models/terms
      - data/models/stylist
      - data/drawn/real/pictures
    params: [seed, styling]
    outs: [data/drawn/styled/styles.parquet]
    meta: {gpu: true, gpu_memory: 4}

  # Evaluation

  evaluate_boxes:
    foreach: ${branches.boxes}
    do:
      cmd: scenewright stage evaluate_boxes@${item}
      deps:
        - data/versions/evaluate_boxes.json
        - data/dataset
        - data/text
        - data/models/boxes
        - data/drawn/true_boxes/boxes.parquet
      params: [seed, sampling]
      outs: [data/scores/boxes.json]
      meta: {gpu: true, gpu_memory: 4}

  evaluate_masks:
    foreach: ${branches.layout}
    do:
      cmd: scenewright stage evaluate_masks@${item}
      deps: [data/versions/evaluate_masks.json, data/dataset, data/models/masks]
      params: [seed, validation]
      outs: [data/scores/masks.json]
      meta: {gpu: true, gpu_memory: 4}

  evaluate_photos:
    cmd: scenewright stage evaluate_photos
    deps: [data/versions/evaluate_photos.json, data/dataset, data/drawn/real/pictures]
    params: [dataset.name, dataset.size, dataset.originals, judge, second_judge]
    outs: [data/judged, data/scores/photos.json]
    meta: {gpu: true}

  match_captions:
    cmd: scenewright stage match_captions
    deps:
      - data/versions/match_captions.json
      - data/dataset
      - data/drawn/predicted/prompts.parquet
      - data/drawn/real/pictures
    params: [dataset.size, text_judge]
    outs: [data/matched/captions, data/scores/matches.json]
    meta: {gpu: true, memory: 2}

  evaluate_pictures:
    foreach: ${branches.layout}
    do:
      cmd: scenewright stage evaluate_pictures@${item}
      deps:
        - data/versions/evaluate_pictures.json
        - data/judged
        - data/matched/captions
        - data/drawn/predicted/pictures
        - data/drawn/true_boxes/pictures
        - data/drawn/true_masks/pictures
      params: [dataset.name, dataset.size, dataset.originals, judge, second_judge, text_judge]
      outs: [data/scores/pictures.json]
      meta: {gpu: true, cores: 1, memory: 2}

  evaluate_objects:
    foreach: ${branches.layout}
    do:
      cmd: scenewright stage evaluate_objects@${item}
      deps:
        - data/versions/evaluate_objects.json
        - data/dataset
        - data/drawn/true_boxes/boxes.parquet
        - data/drawn/predicted/pictures
        - data/drawn/true_boxes/pictures
        - data/drawn/true_masks/pictures
        - data/drawn/real/pictures
      params: [object_judge]
      outs: [data/scores/objects.json]
      meta: {gpu: true}

  evaluate_mirror:
    foreach: ${branches.mirror}
    do:
      cmd: scenewright stage evaluate_mirror@${item}
      deps:
        - data/versions/evaluate_mirror.json
        - data/dataset
        - data/judged
        - data/matched/captions
        - data/models/matcher
        - data/drawn/predicted/prompts.parquet
        - data/drawn/predicted/mirror/pictures
        - data/drawn/real/pictures
      params: [dataset.name, dataset.size, dataset.originals, judge, second_judge, text_judge]
      outs: [data/scores/mirror.json]
      meta: {gpu: true, cores: 1, memory: 2}

  match_recipes:
    foreach: ${branches.cook}
    do:
      cmd: scenewright stage match_recipes@${item}
      deps: [data/versions/match_recipes.json, data/drawn/predicted/recipes.parquet]
      params: [text_judge]
      outs: [data/matched/recipes]
      meta: {gpu: true, memory: 2}

  evaluate_cook:
    foreach: ${branches.cook}
    do:
      cmd: scenewright stage evaluate_cook@${item}
      deps:
        - data/versions/evaluate_cook.json
        - data/judged
        - data/matched/captions
        - data/matched/recipes
        - data/drawn/predicted/cook/pictures
      params: [dataset.name, dataset.size, dataset.originals, judge, second_judge, text_judge]
      outs: [data/scores/cook.json, data/drawn/recognized/dishes.json]
      meta: {gpu: true, cores: 1, memory: 2}

  evaluate_editor:
    foreach: ${branches.editor}
    do:
      cmd: scenewright stage evaluate_editor@${item}
      deps:
        - data/versions/evaluate_editor.json
        - data/dataset
        - data/drawn/edits/pictures
        - data/drawn/edits/trials.parquet
      params:
        - dataset.name
        - dataset.size
        - dataset.originals
        - validation.samples
        - edits.samples
        - judge
        - second_judge
        - text_judge
      outs: [data/scores/editor.json]
      meta: {gpu: true, memory: 2}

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

  evaluate_styles:
    matrix:
      captioner: ${branches.captions}
      branch: ${branches.styles}
    cmd: scenewright stage evaluate_styles@${key}
    deps:
      - data/versions/evaluate_styles.json
      - data/dataset
      - data/styles
      - data/drawn/predicted/prompts.parquet
      - data/drawn/real/captions.parquet
      - data/drawn/styled/styles.parquet
    params: [stylist.common_nouns]
    outs: [data/scores/styles.json]

  # Plugins. Their layouts and images are under data/drawn/plugins/NAME/SOURCE.

  train_synthesizer:
    matrix:
      synthesizer: ${synthesizers}
    cmd: scenewright stage train_synthesizer@${key}
    deps:
      - data/versions/train_plugin.json
      - data/versions/plugin-${item.synthesizer}.json
      - data/dataset
    params:
      - seed
      - synthesizers.${item.synthesizer}
    outs:
      - data/models/${item.synthesizer}
    plots:
      - data/losses/${item.synthesizer}.csv: {x: step}
    meta: {gpu: true, cores: 1, module: train_plugin}

  select_layouts:
    matrix:
      synthesizer: ${synthesizers}
      source: [prompts, predicted, true_boxes, true_masks]
    cmd: scenewright stage select_layouts@${key}
    deps:
      - data/versions/select_layouts.json
      - data/drawn/${item.source}
    params: [branches.boxes]
    outs:
      - data/drawn/plugins/${item.synthesizer}/${item.source}/masks.parquet

  synthesize_plugin:
    matrix:
      synthesizer: ${synthesizers}
      source: [prompts, predicted, true_boxes, true_masks]
    cmd: scenewright stage synthesize_plugin@${key}
    deps:
      - data/versions/synthesize_plugin.json
      - data/versions/plugin-${item.synthesizer}.json
      - data/models/${item.synthesizer}
      - data/drawn/plugins/${item.synthesizer}/${item.source}/masks.parquet
    params:
      - seed
      - synthesizers.${item.synthesizer}
    outs:
      - data/drawn/plugins/${item.synthesizer}/${item.source}/pictures
    meta: {gpu: true}

  synthesize_plugin_corrections:
    matrix:
      branch: ${branches.layout}
      synthesizer: ${synthesizers}
      source: [corrected]
    cmd: scenewright stage synthesize_plugin_corrections@${key}
    deps:
      - data/versions/synthesize_plugin.json
      - data/versions/plugin-${item.synthesizer}.json
      - data/models/${item.synthesizer}
      - data/drawn/${item.source}/masks.parquet
    params:
      - seed
      - synthesizers.${item.synthesizer}
    outs:
      - data/drawn/plugins/${item.synthesizer}/${item.source}/pictures
    meta: {gpu: true, module: synthesize_plugin}

  describe_plugin:
    matrix:
      captioner: ${branches.captions}
      synthesizer: ${synthesizers}
      source: [prompts, predicted, true_boxes, true_masks]
    cmd: scenewright stage describe_plugin@${key}
    deps:
      - data/versions/describe.json
      - data/models/captioner
      - data/regions
      - data/drawn/plugins/${item.synthesizer}/${item.source}/pictures
    params: [describing]
    outs:
      - data/drawn/plugins/${item.synthesizer}/${item.source}/captions.parquet
    meta: {gpu: true, module: describe}

  evaluate_plugin:
    matrix:
      synthesizer: ${synthesizers}
    cmd: scenewright stage evaluate_plugin@${key}
    deps:
      - data/versions/evaluate_plugin.json
      - data/dataset
      - data/judged
      - data/matched/captions
      - data/drawn/true_boxes/boxes.parquet
      - data/drawn/plugins/${item.synthesizer}/predicted/pictures
      - data/drawn/plugins/${item.synthesizer}/true_boxes/pictures
      - data/drawn/plugins/${item.synthesizer}/true_masks/pictures
    params: [dataset.name, dataset.size, dataset.originals, judge, second_judge, text_judge, object_judge]
    outs:
      - data/scores/${item.synthesizer}/images.json
    meta: {gpu: true, cores: 1, memory: 2, module: evaluate_plugin}

  evaluate_plugin_captions:
    matrix:
      captioner: ${branches.captions}
      synthesizer: ${synthesizers}
    cmd: scenewright stage evaluate_plugin_captions@${key}
    deps:
      - data/versions/evaluate_captions.json
      - data/dataset
      - data/drawn/plugins/${item.synthesizer}/predicted
      - data/drawn/plugins/${item.synthesizer}/true_boxes
      - data/drawn/plugins/${item.synthesizer}/true_masks
    params: [regions.model]
    outs:
      - data/scores/${item.synthesizer}/captions.json
    meta: {module: evaluate_captions}

  train_layout_generator:
    matrix:
      layout_generator: ${layout_generators}
    cmd: scenewright stage train_layout_generator@${key}
    deps:
      - data/versions/train_plugin.json
      - data/versions/plugin-${item.layout_generator}.json
      - data/dataset
    params:
      - seed
      - layout_generators.${item.layout_generator}
    outs:
      - data/models/${item.layout_generator}
    plots:
      - data/losses/${item.layout_generator}.csv: {x: step}
    meta: {gpu: true, cores: 1, module: train_plugin}

  generate_layouts:
    matrix:
      layout_generator: ${layout_generators}
      source: [prompts, predicted]
    cmd: scenewright stage generate_layouts@${key}
    deps:
      - data/versions/generate_layouts.json
      - data/versions/plugin-${item.layout_generator}.json
      - data/models/${item.layout_generator}
      - data/drawn/${item.source}/prompts.parquet
    params:
      - seed
      - layout_generators.${item.layout_generator}
    outs:
      - data/drawn/plugins/${item.layout_generator}/${item.source}/boxes.parquet
    meta: {gpu: true}

  evaluate_layouts:
    matrix:
      layout_generator: ${layout_generators}
    cmd: scenewright stage evaluate_layouts@${key}
    deps:
      - data/versions/evaluate_layouts.json
      - data/versions/plugin-${item.layout_generator}.json
      - data/models/${item.layout_generator}
      - data/dataset
      - data/drawn/true_boxes/boxes.parquet
    params:
      - seed
      - layout_generators.${item.layout_generator}
    outs:
      - data/scores/${item.layout_generator}/layouts.json
    meta: {gpu: true}

  generate_plugin_masks:
    matrix:
      branch: ${branches.layout}
      layout_generator: ${layout_generators}
      source: [prompts, predicted]
    cmd: scenewright stage generate_plugin_masks@${key}
    deps:
      - data/versions/generate_masks.json
      - data/models/masks
      - data/drawn/plugins/${item.layout_generator}/${item.source}/boxes.parquet
    params: [seed]
    outs:
      - data/drawn/plugins/${item.layout_generator}/${item.source}/masks.parquet
    meta: {gpu: true, module: generate_masks}

  synthesize_plugin_layouts:
    matrix:
      branch: ${branches.layout}
      layout_generator: ${layout_generators}
      source: [prompts, predicted]
    cmd: scenewright stage synthesize_plugin_layouts@${key}
    deps:
      - data/versions/synthesize.json
      - data/models/layout
      - data/drawn/plugins/${item.layout_generator}/${item.source}/masks.parquet
    params: [seed]
    outs:
      - data/drawn/plugins/${item.layout_generator}/${item.source}/pictures
    meta: {gpu: true, module: synthesize}

  describe_plugin_layouts:
    matrix:
      captioner: ${branches.captions}
      branch: ${branches.layout}
      layout_generator: ${layout_generators}
      source: [prompts, predicted]
    cmd: scenewright stage describe_plugin_layouts@${key}
    deps:
      - data/versions/describe.json
      - data/models/captioner
      - data/regions
      - data/drawn/plugins/${item.layout_generator}/${item.source}/pictures
    params: [describing]
    outs:
      - data/drawn/plugins/${item.layout_generator}/${item.source}/captions.parquet
    meta: {gpu: true, module: describe}

  evaluate_plugin_layouts:
    matrix:
      branch: ${branches.layout}
      layout_generator: ${layout_generators}
    cmd: scenewright stage evaluate_plugin_layouts@${key}
    deps:
      - data/versions/evaluate_plugin.json
      - data/dataset
      - data/judged
      - data/matched/captions
      - data/drawn/true_boxes/boxes.parquet
      - data/drawn/plugins/${item.layout_generator}/predicted/pictures
    params: [dataset.name, dataset.size, dataset.originals, judge, second_judge, text_judge, object_judge]
    outs:
      - data/scores/${item.layout_generator}/images.json
    meta: {gpu: true, cores: 1, memory: 2, module: evaluate_plugin}

  evaluate_plugin_layouts_captions:
    matrix:
      captioner: ${branches.captions}
      branch: ${branches.layout}
      layout_generator: ${layout_generators}
    cmd: scenewright stage evaluate_plugin_layouts_captions@${key}
    deps:
      - data/versions/evaluate_captions.json
      - data/dataset
      - data/drawn/plugins/${item.layout_generator}/predicted
    params: [regions.model]
    outs:
      - data/scores/${item.layout_generator}/captions.json
    meta: {module: evaluate_captions}

  # Results

  evaluate:
    cmd: scenewright stage evaluate
    deps: [data/versions/evaluate.json, data/dataset, data/scores]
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
    outs: [data/report.html, data/correction_scores.json, data/provenance.json]
