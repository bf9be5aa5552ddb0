/* The weights. They are too many to spell out, so the assembler reads them from the file beside this one. */
#ifndef __GNUC__
#error "Embedded weights of this size need gcc or clang."
#endif
#ifndef MODEL_WEIGHTS_FILE
#define MODEL_WEIGHTS_FILE __FILE__ ".weights"
#endif
#ifdef __APPLE__
#define AIRC_READ_ONLY ".pushsection __TEXT,__const\n.private_extern model_embedded_weights\n"
#else
#define AIRC_READ_ONLY \
  ".pushsection .rodata.embedded_weights,\"a\"\n.globl model_embedded_weights\n.hidden model_embedded_weights\n"
#endif

__asm__(AIRC_READ_ONLY ".balign 64\n model_embedded_weights:\n.incbin \"" MODEL_WEIGHTS_FILE "\"\n.popsection\n");
extern const unsigned char embedded_weights[] __asm__("model_embedded_weights") __attribute__((visibility("hidden")));

const void* model_weights(void) { return embedded_weights; }
