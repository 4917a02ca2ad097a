// Renders a pixel observation beside its saliency map.
import { html } from "lit-html";
import { ref } from "lit-html/directives/ref.js";

/** @import {Saliency} from "../../runtime/messages.js" */

const HIGHLIGHT_RGB = [255, 224, 102];
const BACKGROUND_BRIGHTNESS = 0.3;

/** @param {Saliency} saliency @param {number} frameCount @param {boolean} isUnitSelected */
export function renderSaliency(saliency, frameCount, isUnitSelected) {
  const { side: imageSize, pixels, magnitudes: saliencyValues } = saliency;
  /** @param {string} caption @param {(pixelIndex: number, channel: number) => number} getChannelValue */
  const renderFigure = (caption, getChannelValue) => {
    const drawPixels = (/** @type {Element | undefined} */ canvas) => {
      const image = new ImageData(imageSize, imageSize);
      image.data.set(
        image.data.map((_, offset) =>
          offset % 4 === 3 ? 255 : getChannelValue(offset >> 2, offset % 4),
        ),
      );
      /** @type {HTMLCanvasElement | undefined} */ (canvas)
        ?.getContext("2d")
        ?.putImageData(image, 0, 0);
    };
    return html`<figure>
      <canvas role="img" aria-label=${caption} width=${imageSize} height=${imageSize} ${ref(drawPixels)}></canvas>
      <figcaption>${caption}</figcaption>
    </figure>`;
  };
  const getPixelValue = (/** @type {number} */ pixelIndex, /** @type {number} */ channel) =>
    pixels[3 * pixelIndex + channel];
  return html`<div class="inputs">
    <h3>${imageSize} × ${imageSize} pixels${frameCount > 1 ? ` × ${frameCount} frames` : ""}</h3>
    <div class="images">
      ${renderFigure("The observation", getPixelValue)}
      ${renderFigure(
        `Saliency: the pixels that affect ${isUnitSelected ? "this unit" : "its choice"}`,
        (pixelIndex, channel) =>
          BACKGROUND_BRIGHTNESS * getPixelValue(pixelIndex, channel) +
          saliencyValues[pixelIndex] * HIGHLIGHT_RGB[channel],
      )}
    </div>
  </div>`;
}
