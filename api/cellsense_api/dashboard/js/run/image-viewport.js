// Image viewport: OpenSeadragon provides pan and deep zoom, between an image canvas and an overlay canvas.
//
// The whole frame, at about screen resolution, and its overlay are drawn in the same task, so playback does
// not flicker. Tiles add detail when the user zooms in.

const PAN_AND_ZOOM_KEYS = "wasd+=-_0";
const TILE_DEBOUNCE_MS = 120;

export class ImageViewport {
  #viewer;
  #canvases;
  #geometry = null;
  #frameData = {};
  #lastRendered = {};
  #tiles = null;
  #timer;

  /**
   * `onPick(x, y, hitRadius)` receives image pixels. `onZoom(scale)` receives screen pixels per image pixel.
   */
  constructor(element, { onPick, onZoom }) {
    const [imageLayer, tileContainer, overlayLayer] = element.children;
    this.#canvases = [imageLayer, overlayLayer];
    this.onZoom = onZoom;
    const viewer = (this.#viewer = OpenSeadragon({
      element: tileContainer,
      drawer: "canvas",
      showNavigationControl: false,
      immediateRender: true,
      maxTilesPerFrame: 8,
      maxImageCacheCount: 60,
      maxZoomPixelRatio: 10,
      minZoomImageRatio: 1,
      visibilityRatio: 1,
      animationTime: 0.35,
      zoomPerScroll: 1.35,
      gestureSettingsMouse: { clickToZoom: false, dblClickToZoom: true },
    }));
    viewer.canvas.setAttribute("role", "application");
    viewer.canvas.setAttribute(
      "aria-label",
      "Picture. Left and right step, space plays, plus and minus zoom, W A S D pan, N picks the next cell.",
    );
    for (const eventName of ["viewport-change", "after-resize"])
      viewer.addHandler(eventName, () => this.#render());
    viewer.addHandler("canvas-key", (event) => {
      event.preventDefaultAction = !PAN_AND_ZOOM_KEYS.includes(event.originalEvent.key);
    });
    viewer.addHandler("canvas-click", ({ quick, position }) => {
      if (!quick || !this.#geometry) return;
      const { scale, x, y } = this.#getView();
      onPick((position.x - x) / scale, (position.y - y) / scale, 16 / scale);
    });
  }

  /** `frameData` has `geometry`, `drawOverlay(context, view)` and, if stored, `image` and `getTileUrl`. */
  showFrame(frameData) {
    const { world } = this.#viewer;
    if (frameData.image !== this.#frameData.image && this.#tiles) {
      if (this.#tiles.item) world.removeItem(this.#tiles.item);
      this.#tiles = null;
    }
    const getExtentKey = (geometry) => geometry && `${geometry.width_px} ${geometry.height_px}`;
    const isResized = getExtentKey(frameData.geometry) !== getExtentKey(this.#geometry);
    [this.#frameData, this.#geometry] = [frameData, frameData.geometry];
    if (isResized && frameData.geometry) {
      // This tile source is never drawn; it defines the viewport's bounds.
      this.#viewer.open({ tileSource: this.#createTileSource(() => ""), opacity: 0 });
      this.#viewer.addOnceHandler("open", () => this.#render());
    }
    this.#render();
  }

  zoomBy(factor) {
    this.#viewer.viewport.zoomBy(factor).applyConstraints();
  }

  fitToView() {
    this.#viewer.viewport.goHome();
  }

  destroy() {
    clearTimeout(this.#timer);
    this.#viewer.destroy();
  }

  /** The centre of image pixel (column, row) maps to screen (x + column * scale, y + row * scale). */
  #getView() {
    const { left_px, top_px, width_px } = this.#geometry;
    const [width, height] = [this.#canvases[0].clientWidth, this.#canvases[0].clientHeight];
    const bounds = this.#viewer.viewport.getBoundsNoRotate(true);
    const scale = width / bounds.width / width_px;
    const [x, y] = [bounds.x * width_px + left_px, bounds.y * width_px + top_px].map(
      (offset) => (0.5 - offset) * scale,
    );
    return {
      scale,
      x,
      y,
      width,
      height,
      left: Math.max(x + left_px * scale, 0),
      right: Math.min(x + (left_px + width_px) * scale, width),
    };
  }

  #render() {
    if (!this.#geometry || !this.#viewer.world.getItemCount()) return;
    const { image, drawOverlay } = this.#frameData;
    const view = this.#getView();
    if (
      this.#lastRendered.frameData === this.#frameData &&
      this.#lastRendered.viewKey === JSON.stringify(view)
    )
      return;
    this.#lastRendered = { frameData: this.#frameData, viewKey: JSON.stringify(view) };
    const [imageLayer, overlayLayer] = this.#canvases.map(clearCanvas);
    const { scale, x, y } = view;
    if (image) {
      const imageRect = [
        x - scale / 2,
        y - scale / 2,
        ...["width_px", "height_px"].map((side) => this.#geometry[side] * scale),
      ];
      imageLayer.drawImage(image, ...imageRect);
      overlayLayer.rect(...imageRect);
      overlayLayer.clip();
    }
    drawOverlay(overlayLayer, view);
    this.onZoom(scale);
    clearTimeout(this.#timer);
    const needsTiles =
      image && image.width < Math.min(0.8 * scale * devicePixelRatio, 1) * this.#geometry.width_px;
    if (needsTiles && !this.#tiles) this.#timer = setTimeout(() => this.#loadTiles(), TILE_DEBOUNCE_MS);
  }

  #loadTiles() {
    const tiles = (this.#tiles = {});
    this.#viewer.addTiledImage({
      tileSource: this.#createTileSource(this.#frameData.getTileUrl),
      success: ({ item }) =>
        tiles === this.#tiles ? (tiles.item = item) : this.#viewer.world.removeItem(item),
    });
  }

  #createTileSource(getTileUrl) {
    const { width_px: width, height_px: height, tile_px: tileSize, levels } = this.#geometry;
    const maxLevel = Math.max(levels.length - 1, 0);
    return {
      width,
      height,
      tileSize,
      minLevel: 0,
      maxLevel,
      getTileUrl: (level, column, row) => getTileUrl(maxLevel - level, row, column),
    };
  }
}

/** Clear `canvas`, and return its 2D context scaled to CSS pixels. */
function clearCanvas(canvas) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((side) =>
    Math.round(side * devicePixelRatio),
  );
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const context = canvas.getContext("2d");
  context.reset();
  context.scale(devicePixelRatio, devicePixelRatio);
  return context;
}
