// Loading of the image and the overlay of one frame.

import { buildApiUrl, getJson } from "../api.js";

const MAX_IMAGE_SIZE_PX = 2048;

/** Load a frame's image and overlay concurrently. For a gap, `image` is null. */
export async function loadFrameData(
  runState,
  position,
  geometry,
  frame,
  { tail, kinds, screenPx, prefetchNext },
) {
  const query = { position: position.name, v: runState.run.created };
  const buildFrameUrl = (frameIndex, resource, extraQuery) =>
    buildApiUrl(runState.buildPath(`/frames/${frameIndex}/${resource}`, { ...query, ...extraQuery }));
  // A size that matches a pyramid level needs no resampling.
  const sizes = geometry.levels.map((shape) => Math.max(...shape));
  const size_px = Math.min(
    Math.max(sizes.findLast((size) => size >= 0.8 * screenPx) ?? sizes[0], 16),
    MAX_IMAGE_SIZE_PX,
  );
  const [image, overlay] = await Promise.all([
    sizes.length ? fetchImage(buildFrameUrl(frame, "image", { size_px })) : null,
    getJson(runState.buildPath(`/frames/${frame}/overlay`, { position: position.name, tail, kinds })),
  ]);
  if (prefetchNext && image && frame < position.stored_frame)
    fetchImage(buildFrameUrl(frame + 1, "image", { size_px }));
  return {
    geometry,
    image,
    overlay,
    getTileUrl: (...tile) => buildFrameUrl(frame, `tiles/${tile.join("/")}`),
  };
}

async function fetchImage(url) {
  try {
    const response = await fetch(url);
    return response.ok ? await createImageBitmap(await response.blob()) : null;
  } catch {
    return null; // the overlay's request reports the lost connection
  }
}
