//! Teaches Ballista's processes to pass Millpond's stages to each other.

use std::sync::Arc;

use ballista_core::serde::BallistaPhysicalExtensionCodec;
use datafusion_proto::physical_plan::{ComposedPhysicalExtensionCodec, PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use millpond::datafusion::error::{DataFusionError, Result};
use millpond::datafusion::execution::TaskContext;
use millpond::datafusion::physical_plan::ExecutionPlan;
use millpond::offload::{Decoder, Stage};

/// The largest message, be it a plan with its lists of files or a batch of rows.
pub(crate) const MESSAGE_BYTES: u32 = 256 << 20;

pub(crate) fn codec() -> Arc<dyn PhysicalExtensionCodec> {
    Arc::new(ComposedPhysicalExtensionCodec::new(vec![
        Arc::new(Stages::default()),
        Arc::new(BallistaPhysicalExtensionCodec::default()),
    ]))
}

#[derive(Debug, Default)]
struct Stages(Decoder);

impl PhysicalExtensionCodec for Stages {
    fn try_decode(
        &self,
        bytes: &[u8],
        children: &[Arc<dyn ExecutionPlan>],
        _: &TaskContext,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self.0.decode(bytes, children.to_vec())?)
    }

    fn try_encode(
        &self,
        node: Arc<dyn ExecutionPlan>,
        bytes: &mut Vec<u8>,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let stage = node.downcast_ref::<Stage>().ok_or_else(|| DataFusionError::NotImplemented(node.name().to_owned()))?;
        bytes.extend(stage.to_bytes());
        Ok(())
    }
}
