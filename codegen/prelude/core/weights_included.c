/* The weights. They are too many to spell out, so the assembler reads them from the file beside this one. */
#ifndef __GNUC__
#error "Embedded weights of this size need gcc or clang."
#endif
#ifndef MODEL_WEIGHTS_FILE
#define MODEL_WEIGHTS_FILE __FILE__ ".weights"
#endif
#ifdef _WIN32
#define AIRC_READ_ONLY ".section .rdata,\"dr\"\n.globl model_embedded_weights\n"
#define AIRC_SECTION_BEFORE ".text\n"
#define AIRC_HIDDEN
#else
#define AIRC_SECTION_BEFORE ".popsection\n"
#define AIRC_HIDDEN __attribute__((visibility("hidden")))
#endif
#ifdef __APPLE__
#define AIRC_READ_ONLY ".pushsection __TEXT,__const\n.private_extern model_embedded_weights\n"
#elif !defined(_WIN32)
#define AIRC_READ_ONLY \
  ".pushsection .rodata.embedded_weights,\"a\"\n.globl model_embedded_weights\n.hidden model_embedded_weights\n"
#endif

__asm__(AIRC_READ_ONLY ".balign 64\n model_embedded_weights:\n.incbin \"" MODEL_WEIGHTS_FILE
                       "\"\n" AIRC_SECTION_BEFORE);
extern const unsigned char embedded_weights[] __asm__("model_embedded_weights") AIRC_HIDDEN;

const void* model_weights(void) { return embedded_weights; }
